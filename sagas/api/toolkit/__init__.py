"""Steps as the tools of an agent, whatever its framework.

A conversation is a session, and each tool call is one of its steps. A call is known again by its
call id. A model that is run again makes up new ids, so an effect is also known by its arguments.
"""
