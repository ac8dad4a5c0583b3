-- Read the server's clock, and what the namespace knows of it.
--
-- KEYS  1 server
-- Returns {the server's time, the skew, the latest time stored}.

return clock(KEYS[1])
