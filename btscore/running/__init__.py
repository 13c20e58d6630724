"""Run strategies for the commands: on a market, inside a user's script, or to test them."""
