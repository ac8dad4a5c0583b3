-- Tell whether this user's ACL lets a commit push to a broker's list.
--
-- KEYS  1 the list
-- Returns 1 or 0. If the user may not touch the key at all, Redis refuses the script with NOPERM.

-- Some services have no such function.
if redis.acl_check_cmd and not redis.acl_check_cmd('LPUSH', KEYS[1], '') then return 0 end
return 1
