"""How fast an export predicts, and whether other clients read it as we do."""
