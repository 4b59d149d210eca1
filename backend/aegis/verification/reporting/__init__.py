"""A check as JSON, in English and as a web page."""
