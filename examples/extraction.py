"""Structured extraction with a fallback. Each model gets the best strategy that it supports.

python extraction.py openai/gpt-6.2-sol anthropic/claude-sonnet-5-6 < invoice.txt
"""

import sys

import pydantic

import deltaic


class Line(pydantic.BaseModel):
    item: str
    cents: int = pydantic.Field(ge=0)


class Invoice(pydantic.BaseModel):
    seller: str
    lines: list[Line]


def main(model: str, *fallbacks: str) -> None:
    with deltaic.Client() as client:
        try:
            response = client.complete(
                model,
                sys.stdin.read(),
                system="Extract the invoice.",
                schema=Invoice,
                fallbacks=fallbacks,
            )
        except deltaic.StreamError as error:  # Also for an answer that is cut or breaks the schema.
            sys.exit(f"No invoice: {error}")
    run = response.run
    print(f"{run.provider}, by the {run.plan.strategy('schema')} strategy", file=sys.stderr)
    print(response.parsed.model_dump_json())


if __name__ == "__main__":
    main(*sys.argv[1:])
