"""Anthropic's Messages API."""

from typing import Any

from camelish.models.protocol import Problem, Reply, Usage
from camelish.models.remote import WireRequest
from camelish.models.sdk import SdkModel

PROBLEM_BY_STOP_REASON: dict[str, Problem] = {
    "refusal": "refused",
    "max_tokens": "truncated",
    "pause_turn": "truncated",
    "model_context_window_exceeded": "too long",
}


class Anthropic(SdkModel):
    """A model on Anthropic's Messages API. `RemoteModel` lists the arguments."""

    provider = "anthropic"
    client_class_name = "AsyncAnthropic"
    key_variable = "ANTHROPIC_API_KEY"
    base_url_variable = "ANTHROPIC_BASE_URL"

    async def _call_api(self, client: Any, request: WireRequest) -> Reply:
        options: dict[str, Any] = {}
        if len(request.messages) > 1:  # the next chat turn or observation extends this conversation
            options["cache_control"] = {"type": "ephemeral"}
        if request.schema and request.schema.strict:
            options["output_config"] = {"format": {"type": "json_schema", "schema": request.schema.schema}}
        message = await client.messages.create(
            model=self.model,
            max_tokens=self.max_tokens,
            system=[{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}],
            messages=request.messages,
            **options,
        )
        cached_tokens = message.usage.cache_read_input_tokens or 0
        written_tokens = message.usage.cache_creation_input_tokens or 0
        uncached_tokens = message.usage.input_tokens + written_tokens
        usage = Usage(uncached_tokens + cached_tokens, message.usage.output_tokens, cached_tokens, 1)
        if message.stop_reason == "schema_enforcement_failed":
            # The API requires discarding the value even if it parses. An empty reply is invalid and retried.
            return Reply("", usage, cache_write_tokens=written_tokens)
        text = "".join(block.text for block in message.content if block.type == "text")
        problem = PROBLEM_BY_STOP_REASON.get(message.stop_reason)
        return Reply(text, usage, problem, cache_write_tokens=written_tokens)
