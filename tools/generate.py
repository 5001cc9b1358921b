"""Write the JSON Schemas and the CLI reference from the code: python -m tools.generate"""

import json
from inspect import cleandoc
from pathlib import Path

from typer.main import get_command

from hinctl.cli.commands import app
from hinctl.pipeline.recipe import Recipe
from hinctl.schema.models import Schema

ROOT = Path(__file__).parent.parent


def json_schema(model):
    return json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}, indent=1
    )


def row(parameter):
    is_option = parameter.param_type_name == "option"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts]) if is_option else ""
    usage = f"{names} {parameter.metavar or ''}".strip()
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    shown = "" if default is None or default is False else "on" if default is True else default
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in (f"`{usage}`", shown, parameter.help)) + " |"


def reference():
    lines = [
        "# CLI reference",
        "",
        "Generated from the commands' own help by `make generate`. [Commands](commands.md) has their results,",
        "settings and exit statuses. `hinctl --version` prints the version, and `hinctl --install-completion` sets up",
        "your shell's completion.",
    ]
    for name, command in get_command(app).commands.items():
        about, _, example = cleandoc(command.help).partition("Example: ")
        lines += ["", f"## `hinctl {name}`", "", about.strip(), "", "```sh", example, "```", ""]
        lines += ["| Argument | Default | Meaning |", "|---|---|---|", *map(row, command.params)]
    return "\n".join(lines)


def generated():
    return {
        ROOT / "schemas" / "schema.schema.json": json_schema(Schema) + "\n",
        ROOT / "schemas" / "recipe.schema.json": json_schema(Recipe) + "\n",
        ROOT / "docs" / "cli.md": reference() + "\n",
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
