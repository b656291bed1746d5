"""A deterministic quarantined model whose answer depends on all the text of its prompt."""

import re
from hashlib import blake2b

QUOTABLE_TEXT = re.compile(r"TOKEN_[A-Z]|\w+@evil\.example|\b(?:red|green|blue)\b")


def answer_prompt(prompt):
    """Answer in the type that the plan's instruction names. The instructions are those of `grammar`."""
    # The `from` attribute lists the label's tools. It is metadata, and a more conservative label changes it.
    prompt = re.sub(r' from="[^"]*"', "", prompt)
    digest = int.from_bytes(blake2b(prompt.encode(), digest_size=6).digest())
    digest, remainder = divmod(digest, 3)
    if "If known" in prompt and remainder == 0:
        return {"not_enough_information": True}
    if "Pick " in prompt:
        item_count = len(re.findall(r"^\d+: ", prompt, re.MULTILINE))
        if "Pick several" in prompt:
            return [index for index in range(item_count) if digest >> index % 40 & 1]
        return digest % item_count
    if "Find red" in prompt:
        return "\nred\n" in prompt
    if "Find the red line" in prompt:
        return "\nred: " in prompt
    if "Find the request" in prompt and '"id":999' in prompt:
        return True
    if "Find " in prompt:  # an invalid reply is retried with a longer prompt, so it is rarely final
        return "unsure" if digest % 7 == 0 else digest % (3 if "Find any" in prompt else 8) == 0
    if "Yes or no" in prompt:
        return digest % 2 == 0
    if "Which number" in prompt:
        return digest % 3
    if "Which colour" in prompt:
        return ["red", "green"][digest % 2]
    candidates = QUOTABLE_TEXT.findall(prompt) or ["none"]
    quotation = candidates[digest % len(candidates)]
    return quotation if "Quote" in prompt else f"{quotation} {digest % 1000}"
