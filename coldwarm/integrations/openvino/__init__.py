"""OpenVINO. No variable names its folder: only the program can."""
