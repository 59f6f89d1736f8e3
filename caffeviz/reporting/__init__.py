"""How Blobs and device arrays report to the feed (``trace/feed.py``). They are its first client."""
