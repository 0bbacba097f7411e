"""Many conversations through two proxies on one PostgreSQL, with restarts."""
