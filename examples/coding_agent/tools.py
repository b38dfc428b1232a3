"""Tool definitions. They come first in the prompt, so any change to them loses the whole cache."""

from anthropic.types import ToolParam, ToolUnionParam


def tool(name: str, description: str, **parameters: str) -> ToolParam:
    """Every parameter is a required string, given here by its description."""
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    return {
        "name": name,
        "description": description,
        "input_schema": {"type": "object", "properties": properties, "required": list(parameters)},
    }


def deferred(definition: ToolParam) -> ToolParam:
    """Left out of the prefix. Tool search loads it into the history, where it disturbs nothing."""
    return {**definition, "defer_loading": True}


PATH = "The file's path, relative to the project folder."

READING = [
    tool("list_files", "List the path of every file in the project, hidden files aside."),
    tool("read_file", "Return the whole text of one file.", path=PATH),
    tool(
        "search",
        "Find the lines that match a pattern in every file. Returns `path:line: text` for each.",
        pattern="A Python regular expression. Case matters.",
    ),
]
WRITING = [
    tool(
        "edit_file",
        "Replace one passage of a file. Fails unless the passage occurs exactly once.",
        path=PATH,
        old="The text to replace, exactly as it is in the file, indentation included.",
        new="The text to put in its place.",
    ),
    tool("write_file", "Create a file, or replace all of its text.", path=PATH, text="The file's new text."),
    deferred(tool("move_file", "Move or rename a file.", path=PATH, to="Its new path, which must be free.")),
    deferred(tool("delete_file", "Delete a file for good.", path=PATH)),
]
TOOLS: list[ToolUnionParam] = [
    *READING,
    *WRITING,
    tool("enter_plan_mode", "Start planning. Files cannot be changed until the user approves a plan."),
    tool(
        "exit_plan_mode",
        "Show the user a plan. Plan mode ends if they approve it.",
        plan="Numbered steps that name the files to change.",
    ),
    tool(
        "explore",
        "Ask a read-only subagent a question about the code. Returns its answer.",
        question="The whole question. The subagent cannot see this conversation.",
    ),
    {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"},
]
