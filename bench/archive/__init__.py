"""What the archive costs and gives, each as a ratio within one run."""
