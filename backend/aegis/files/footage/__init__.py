"""Pictures and videos to verify: every frame that they show, and whatever else they hold."""
