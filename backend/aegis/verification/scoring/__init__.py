"""How alike a picture is to the owner, as an attacker would measure it."""
