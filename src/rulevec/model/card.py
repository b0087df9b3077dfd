"""The card of a model folder, with the metadata that the Hugging Face Hub reads."""

import re
from dataclasses import asdict

from rulevec.model.canvas import longest_side
from rulevec.model.model import Model

CARD = "README.md"


def card(model: Model) -> str:
    config = model.backbone.config
    sizes, side = asdict(config), longest_side(config.canvas)
    parameters = sum(weight.numel() for weight in model.backbone.parameters())
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in model.defaults.items())
    name = re.sub(r"[^\w .-]", lambda match: f"&#{ord(match[0])};", model.name)
    return f"""---
library_name: rulevec
tags: [arc, varc, test-time-training]
---

# {name}

This is a Vision ARC backbone for rulevec, with an embedding for each of its
{len(model.embeddings):,} training tasks. It has {parameters:,} parameters, and takes grids of up to
{side}×{side}. `model.json` lists the training tasks.

| {" | ".join(sizes)} |
|{" --- |" * len(sizes)}
| {" | ".join(map(str, sizes.values()))} |

```sh
rulevec solve my-task.json --model FOLDER           # from a copy of this folder
rulevec solve my-task.json --model hf:OWNER/REPO    # from the Hub
```

{f"Its fitting defaults are `{flags}`." if flags else "It has no fitting defaults of its own."}
Its backbone's hash is `{model.embeddings.backbone}`.
"""
