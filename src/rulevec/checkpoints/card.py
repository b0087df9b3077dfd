"""The card that describes a model to people, and to the Hugging Face Hub."""

import re

from rulevec.model.canvas import longest_side
from rulevec.model.model import Model
from rulevec.model.vit import ViT


def card(model: Model) -> str:
    sizes, side = model.shape, longest_side(model.canvas)
    own = "" if isinstance(model.backbone, ViT) else " --backbone MODULE:FUNCTION"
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
rulevec solve my-task.json --model FOLDER{own}           # from a copy of this folder
rulevec solve my-task.json --model hf:OWNER/REPO{own}    # from the Hub
```

{f"Its fitting defaults are `{flags}`." if flags else "It has no fitting defaults of its own."}
Its backbone's hash is `{model.embeddings.backbone}`.
"""
