"""Where the repository and its build are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("PLAIT_BUILD", "build")
