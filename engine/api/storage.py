"""Where imgtui's files are, and how it writes JSON."""

from imgtui.engine.cache_limit import cache_limit, clear_cache
from imgtui.engine.storage import cache, disk_use, home, to_json, written_beside

__all__ = ["cache", "cache_limit", "clear_cache", "disk_use", "home", "to_json", "written_beside"]
