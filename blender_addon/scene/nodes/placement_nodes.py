"""The inputs that tell a tree where the file's axes lie in the object, after Apply Transform or Set Origin."""

from .formulas import Graph, Socket

# The columns of that matrix, with their values before either.
COLUMNS = {"File X": (1, 0, 0), "File Y": (0, 1, 0), "File Z": (0, 0, 1), "File Origin": (0, 0, 0)}
INPUTS = dict.fromkeys(COLUMNS, "Vector")


def file_to_object(graph: Graph, inputs: dict[str, Socket]) -> Socket:
    entries = [entry for name in COLUMNS for entry in (*inputs[name], float(name == "File Origin"))]
    return graph.node("FunctionNodeCombineMatrix", *entries)
