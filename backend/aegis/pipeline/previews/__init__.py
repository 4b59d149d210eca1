"""Contact sheets and turntables of a masked avatar, with a verdict on each picture."""
