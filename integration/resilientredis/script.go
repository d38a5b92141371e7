package resilientredis

import "github.com/redis/go-redis/v9"

// newScript returns a script whose error begins with READONLY on a replica. Only
// then does go-redis leave a server that a fail-over has demoted, and Redis 6.2
// would put other words first.
func newScript(body string) *redis.Script {
	return redis.NewScript(`local ok, reply = pcall(function() ` + body + `
end)
if ok then return reply end
local text = type(reply) == 'table' and reply.err or tostring(reply)
return redis.error_reply(string.match(text, 'READONLY .*') or text)`)
}
