"""The Agent Server protocol, which the LangGraph SDKs speak."""
