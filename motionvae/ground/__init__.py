"""Ground geometry: height and wall queries. This package does not depend on the character."""
