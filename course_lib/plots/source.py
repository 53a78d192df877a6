"""Show the library's own code in a lesson, so that the two cannot drift apart."""

import inspect
import textwrap
from typing import Any

from IPython.display import Markdown


def source(*definitions: Any) -> Markdown:
    """The source of these functions or classes, highlighted."""
    texts = [textwrap.dedent(inspect.getsource(getattr(d, "py_func", d))) for d in definitions]
    return Markdown("```python\n" + "\n\n".join(texts) + "```")
