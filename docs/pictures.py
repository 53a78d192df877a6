"""Make the README's two pictures from the course's own explorers: `make pictures`."""

import math
from pathlib import Path

from course_lib.explore import brownian_motion, neural_odes

HERE = Path(__file__).parent

spiral = neural_odes.spiral()
spiral.advance(math.inf)
(HERE / "spiral.gif").write_bytes(spiral.animation())
brownian_motion.paths().picture().save(HERE / "paths.png", optimize=True)
