"""Print the API's response schemas as TypeScript declarations, for the console's type check."""

import json

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from inkproof import answers


def to_typescript(schema):
    match schema:
        case {"$ref": name}:
            return name
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices}:
            return " | ".join(map(to_typescript, choices))
        case {"prefixItems": items}:
            return f"[{', '.join(map(to_typescript, items))}]"
        case {"items": item}:
            return f"Array<{to_typescript(item)}>"
        case {"properties": fields}:
            return "{ " + "; ".join(f"{name}: {to_typescript(field)}" for name, field in fields.items()) + " }"
        case {"additionalProperties": value}:
            return f"Record<string, {to_typescript(value)}>"
        case {"type": "integer"}:
            return "number"
    return schema.get("type", "unknown")


if __name__ == "__main__":
    models = [item for item in vars(answers).values() if isinstance(item, type) and issubclass(item, BaseModel)]
    _, schemas = models_json_schema([(model, "serialization") for model in models], ref_template="{model}")
    print("declare namespace Api {")
    for name, schema in schemas["$defs"].items():
        print(f"  type {name} = {to_typescript(schema)};")
    print("}")
