"""Where samples come from, beyond chains: noise laws, users' processes and autoregressions."""
