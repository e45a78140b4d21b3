"""How known frameworks write their tables and JSON."""
