"""What each kind of target makes of the lowered program."""
