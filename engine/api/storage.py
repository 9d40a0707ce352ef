"""Where imgtui's files are, and how it writes JSON."""

from imgtui.engine.storage import cache, clear_cache, disk_use, home, to_json

__all__ = ["cache", "clear_cache", "disk_use", "home", "to_json"]
