"""What is worked out once per corpus, before any weight, so that each iteration does less."""
