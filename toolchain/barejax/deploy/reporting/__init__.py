"""What users are shown about a program: its errors against the reference, its profile, and the HTML page."""
