"""These tests take the package from the build, as those in tests/python do."""

import sys

from harness import BUILD_DIR

sys.path.insert(0, str(BUILD_DIR / "python"))
