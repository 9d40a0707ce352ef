"""Where imgtui's files are, how it writes them, and how it waits for slow ones."""

from imgtui.engine.cache_limit import cache_limit, clear_cache
from imgtui.engine.helper import start_in_thread
from imgtui.engine.storage import cache, disk_use, home, to_json, written_beside

__all__ = ["cache", "cache_limit", "clear_cache", "disk_use", "home", "start_in_thread", "to_json", "written_beside"]
