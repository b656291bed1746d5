"""Creates a back end from a model name."""

from collections.abc import Mapping
from pathlib import Path

from camelish.models.prices import Price
from camelish.models.protocol import Model, ModelError

NAME_HINT = (
    "write PROVIDER:MODEL (anthropic, openai, azure, bedrock, gemini or vertex), http://HOST/v1#MODEL, "
    "recorded:FILE or record:FILE=MODEL"
)


def load_model(name: str | Model, prices: Mapping[str, Price] | None = None) -> Model:
    """Return the back end for `name`. No SDK is imported and no key is read until the first request.

    `prices` replaces the list price of each model that it names.
    """
    from camelish.models.anthropic import Anthropic
    from camelish.models.cloud import CLOUD_MODELS
    from camelish.models.openai import OpenAI, OpenAICompatible
    from camelish.models.recorded import Recorded

    if isinstance(name, Model):
        return name
    if not isinstance(name, str):
        raise ModelError("a model must be a name or an object with a `complete` method", NAME_HINT)
    scheme, _, argument = (part.strip() for part in name.partition(":"))
    price = (prices or {}).get(name.strip())
    match scheme.lower():
        case "anthropic" if argument:
            return Anthropic(argument, price=price)
        case "openai" if argument:
            return OpenAI(argument, price=price)
        case provider if provider in CLOUD_MODELS and argument:
            return CLOUD_MODELS[provider](argument, price=price)
        case "http" | "https":
            url, _, model = name.strip().partition("#")
            return OpenAICompatible(model, url, price=price)
        case "recorded" if argument:
            if not Path(argument).expanduser().is_file():
                raise ModelError(f"there is no recording at {argument}", "make one with record:FILE=MODEL")
            return Recorded(argument)
        case "record" if "=" in argument:
            path, _, live_name = argument.partition("=")
            return Recorded(path, load_model(live_name, prices))
    # The name is not quoted: it could be an API key pasted by mistake.
    raise ModelError("the model's name is not in a known format", NAME_HINT)
