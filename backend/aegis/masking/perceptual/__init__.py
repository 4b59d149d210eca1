"""The default method. loop.py is the optimiser; identity_loss.py and visibility_loss.py are its losses."""
