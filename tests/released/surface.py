"""Describes a public interface as plain data, so that it can be compared with a release's."""

import argparse


def flags(parser):
    """For each command, its positional arguments and flags."""
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))

    def described(action):
        repeatable = isinstance(action, argparse._AppendAction)
        choices = sorted(action.choices) if action.choices else []
        return {"values": action.nargs, "repeatable": repeatable, "required": action.required, "choices": choices}

    def arguments(command):
        positional = (action for action in command._actions if not action.option_strings)
        named = {flag: described(action) for action in command._actions for flag in action.option_strings}
        return {f"argument {number}": described(action) for number, action in enumerate(positional)} | named

    return {name: arguments(command) for name, command in commands.choices.items()}


def key_paths(document, prefix=""):
    """Every key of a JSON document, such as "recognizers[].name"."""
    if isinstance(document, list):
        return {path for item in document for path in key_paths(item, f"{prefix}[]")}
    if not isinstance(document, dict):
        return set()
    names = {f"{prefix}.{key}".lstrip("."): value for key, value in document.items()}
    return {path for name, value in names.items() for path in (name, *key_paths(value, name))}


def properties(rna):
    """A Blender type's own properties. Saved files hold an enum's items by their numbers."""

    def described(prop):
        if prop.type != "ENUM":
            return {"type": prop.type, "default": getattr(prop, "default", None)}
        default = sorted(prop.default_flag) if prop.is_enum_flag else prop.default
        return {"type": "ENUM", "default": default, "items": {item.identifier: item.value for item in prop.enum_items}}

    return {prop.identifier: described(prop) for prop in rna.properties if prop.is_runtime}


def blender(bpy, package):
    types = {f"aegis.{name}": getattr(bpy.ops.aegis, name).get_rna_type() for name in dir(bpy.ops.aegis)}
    types["Scene.aegis"] = bpy.context.scene.aegis.bl_rna
    types["preferences"] = bpy.context.preferences.addons[package].preferences.bl_rna
    on_objects = {name: prop for name, prop in properties(bpy.types.Object.bl_rna).items() if name.startswith("aegis")}
    return {name: properties(rna) for name, rna in types.items()} | {"Object": on_objects}


def missing(released, present, path=""):
    """What a release had and `present` lacks or has changed. Additions are no break."""
    if isinstance(released, dict):
        lost = [f"{path}/{key}" for key in released if key not in present]
        kept = (key for key in released if key in present)
        return lost + [loss for key in kept for loss in missing(released[key], present[key], f"{path}/{key}")]
    kept = set(released) <= set(present) if isinstance(released, list) else released == present
    return [] if kept else [f"{path}: {released!r} is now {present!r}"]
