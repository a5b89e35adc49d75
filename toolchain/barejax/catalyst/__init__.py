"""All that needs Catalyst or PennyLane, or patches them. barejax-core works without this package."""
