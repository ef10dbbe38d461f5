"""The OpenAPI document, built from the types that check the bodies."""

from typing import Any

import msgspec

import bnads
from bnads.service import messages

_OPERATIONS = (
    ("/v1/slate", "Choose a slate and log it", messages.SlateQuestion, messages.Answer),
    ("/v1/revenue", "Price a slate of your own", messages.RevenueQuestion, messages.Answer),
    ("/v1/events", "Log one event or a list; safe to repeat", messages.Events, messages.Accepted),
    ("/health", "Say what is being served", None, messages.Health),
)


def document() -> dict[str, Any]:
    """OpenAPI 3.1 for the service."""
    kinds = [messages.Failure, *(kind for row in _OPERATIONS for kind in row[2:] if kind)]
    schemas, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )

    def content(kind: Any, description: str) -> dict[str, Any]:
        schema = schemas[kinds.index(kind)]
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    paths: dict[str, Any] = {}
    for path, summary, body, result in _OPERATIONS:
        responses = {
            "200": content(result, "Done"),
            "default": content(messages.Failure, "Refused"),
        }
        operation: dict[str, Any] = {"summary": summary, "responses": responses}
        if body:
            operation["requestBody"] = content(body, summary)
        paths[path] = {"post" if body else "get": operation}
    metrics = {"description": "Prometheus text", "content": {"text/plain": {}}}
    paths["/metrics"] = {"get": {"summary": "Counts and timings", "responses": {"200": metrics}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "bnads", "version": bnads.__version__},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
