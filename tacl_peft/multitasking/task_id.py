"""A token before the text that says which task it is of. It lives in the tokenizer's template."""

from typing import Any

from tacl_peft.engine.prompts import with_prefix


def with_task_id(tokenizer: Any, number: int) -> Any:
    task_id = _ids(tokenizer)[number]
    return with_prefix(tokenizer, [task_id], "A task id", "--variant task-embedding")


def _ids(tokenizer: Any) -> list[int]:
    """List the tokens that serve as ids: the numerals, and then the vocabulary's last."""
    words = tokenizer.get_vocab()
    numerals = [words[str(number)] for number in range(1000) if str(number) in words]
    others = set(words.values()) - {*numerals, *tokenizer.all_special_ids}
    return numerals + sorted(others, reverse=True)
