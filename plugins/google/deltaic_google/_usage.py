"""Google counts hosted tools' prompts apart from the input, and thoughts apart from the output."""

from deltaic import Usage

Count = int | None


def read_usage(
    *, prompt: Count, tool_prompt: Count, cached: Count, answer: Count, thoughts: Count
) -> Usage:
    return Usage(
        input_tokens=_sum(prompt, tool_prompt),
        output_tokens=_sum(answer, thoughts),
        cache_read_tokens=cached,
        reasoning_tokens=thoughts,
    )


def answer_tokens(usage: Usage) -> Count:
    output = usage.output_tokens
    return output and max(0, output - (usage.reasoning_tokens or 0))


def total_tokens(usage: Usage) -> Count:
    return _sum(usage.input_tokens, usage.output_tokens)


def _sum(first: Count, second: Count) -> Count:
    return first if second is None else (first or 0) + second
