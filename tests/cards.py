"""Running the code on a model card, as its reader would."""

import re
from contextlib import chdir


def card_code(folder, **texts):
    """The card's snippet. `texts` replace its examples, as in `_1="ba"`."""
    (code,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    for name, text in texts.items():
        example = f"Your text{name.replace('_', ' ')}".strip() + "."
        assert example in code
        code = code.replace(example, text)
    return code


def run_card(folder, **texts):
    """What the snippet defines, when it runs beside the folder."""
    with chdir(folder.parent):
        exec(card_code(folder, **texts), names := {})
    return names
