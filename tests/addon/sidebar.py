"""Draws the sidebar without a window, and notes what it would show."""

from types import SimpleNamespace
from typing import Any

from addon.blender_helpers import active_avatar, addon, bpy

DEFAULT_WIDTH = 280  # px
ROW_HEIGHT = 22  # px, with the space under it


class Layout:
    """Stands in for a UILayout. Its items are labels, buttons and controls, and the layouts that hold more of them."""

    def __init__(self, is_row: bool = False) -> None:
        self.is_row = is_row
        self.scale_y = 1.0
        self.enabled = True
        self.children: list[Any] = []

    def _inner(self, is_row: bool) -> "Layout":
        self.children.append(Layout(is_row))
        return self.children[-1]

    def _item(self, kind: str, name: str, text: str | None, **more: Any) -> SimpleNamespace:
        self.children.append(SimpleNamespace(kind=kind, name=name, text=text, options=SimpleNamespace(), **more))
        return self.children[-1].options

    def row(self, **_: Any) -> "Layout":
        return self._inner(is_row=True)

    def column(self, **_: Any) -> "Layout":
        return self._inner(is_row=False)

    split = row
    box = grid_flow = column

    def label(self, text: str, **_: Any) -> None:
        self._item("label", "", text)

    def menu(self, name: str, text: str | None = None) -> None:
        self._item("menu", name, text)

    popover = menu

    def operator(self, name: str, text: str | None = None, **_: Any) -> SimpleNamespace:
        category, _, operator = name.partition(".")
        label = getattr(getattr(bpy.ops, category), operator).get_rna_type().name
        return self._item("button", name, label if text is None else text)

    def prop(self, owner: Any, name: str, text: str | None = None, placeholder: str = "", **_: Any) -> None:
        label = owner.bl_rna.properties[name].name if text is None else text
        self._item("control", name, label, value=getattr(owner, name), placeholder=placeholder)

    def separator(self, **_: Any) -> None:
        pass

    def items(self, kind: str = "") -> list[Any]:
        found = []
        for child in self.children:
            found += child.items() if isinstance(child, Layout) else [child]
        return [item for item in found if kind in ("", item.kind)]

    def texts(self) -> list[str]:
        return [item.text for item in self.items() if item.text]

    def height(self) -> float:
        heights = [child.height() if isinstance(child, Layout) else ROW_HEIGHT for child in self.children]
        return self.scale_y * (max(heights, default=0) if self.is_row else sum(heights))


class Context:
    """Blender's, in a sidebar of this width."""

    def __init__(self, width: int) -> None:
        self.region = SimpleNamespace(width=width)
        self.area = SimpleNamespace(type="VIEW_3D")
        self.window = bpy.context.window_manager.windows[0]

    def __getattr__(self, name: str) -> Any:
        return getattr(bpy.context, name)


def listing() -> Any:
    """What the list shows, once Blender's handlers have run and every comparison has ended."""
    bpy.context.view_layer.update()
    while (read := addon().ui.avatar_list.Listing.read(bpy.context)).is_comparing:
        pass
    return read


def draw(*panels: Any, width: int = DEFAULT_WIDTH) -> Layout:
    """Draws those of the panels, menus or popovers that would show, as if they were open."""
    layout, context = Layout(), Context(width)
    listing()
    for panel in panels:
        if not hasattr(panel, "poll") or panel.poll(context):
            methods = {name: value for base in panel.__mro__[::-1] for name, value in vars(base).items()}
            drawing = {name: method for name, method in methods.items() if name.lstrip("_").startswith("draw")}
            type("Drawn", (), drawing | {"layout": layout})().draw(context)
    addon().ui.status_watch.stop()
    addon().operators.models.stop()
    return layout


def panel() -> list[str]:
    """The texts of the verdict's box, from the top, in a sidebar so wide that no line wraps."""
    box = Layout()
    addon().ui.verdict.draw_verdict(box, Context(9999), active_avatar(), listing().active_status)
    return box.texts()
