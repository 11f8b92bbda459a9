"""The Celery side: the app, its transport and pool, and what runs the nodes that they deliver."""
