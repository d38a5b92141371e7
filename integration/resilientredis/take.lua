-- One ratelimit.Request. The bucket is a hash, and times are in microseconds.
-- Each holder's stock is a field "s:HOLDER" with the value "TOKENS EXPIRY".
local key, holder = KEYS[1], 's:' .. ARGV[1]
local rate, burst = ARGV[2] / 1e6, tonumber(ARGV[3])
local spent, kept, wanted, stockWait, stockLife = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local missing, keepFull = tonumber(ARGV[9]), tonumber(ARGV[10])
local century = 3e15

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local state = redis.call('HMGET', key, 'level', 'at', 'taken', 'stocks', 'lastExpiry', 'swept', holder)
local level, taken, stocks = tonumber(state[1]) or burst - missing, tonumber(state[3]) or 0, tonumber(state[4]) or 0
-- After a failover the clock may be behind the times that are stored.
local at = math.min(tonumber(state[2]) or now, now)
local lastExpiry, swept = math.min(tonumber(state[5]) or 0, now + stockLife), tonumber(state[6]) or 0
local own = state[7] and tonumber(string.match(state[7], '%d+')) or 0

local function refill(till)
	level, at = math.min(level + (till - at) * rate, burst - stocks), till
end

refill(math.min(math.max(lastExpiry, at), now))
if stocks > 0 and (lastExpiry <= now or math.abs(now - swept) > stockLife / 5) then
	local fields = redis.call('HGETALL', key)
	for i = 1, #fields, 2 do
		local tokens, expiry = string.match(fields[i + 1], '^(%d+) (%d+)$')
		if tokens and (tonumber(expiry) <= now or tonumber(expiry) > now + 2 * stockLife) then
			redis.call('HDEL', key, fields[i])
			stocks = stocks - tokens
			if fields[i] == holder then own = 0 end
		end
	end
	swept = now
end
refill(now)

stocks = stocks - own + kept
level = math.min(level, burst - stocks)
local before = level
level = level - spent

local reply = {0, 0, 0}
for i = 11, #ARGV, 2 do
	local wait = math.min(math.ceil(math.max(ARGV[i] - level, 0) / rate), century)
	if wait <= tonumber(ARGV[i + 1]) then level = level - ARGV[i] end
	reply[#reply + 1] = wait
end

local new = math.max(math.floor(math.min(wanted, level + stockWait * rate, (burst / 2 - stocks) / 2)), 0)
level, stocks = level - new, stocks + new
taken = taken + before - level
if kept + new > 0 then
	lastExpiry = now + stockLife
	redis.call('HSET', key, holder, string.format('%.0f %.0f', kept + new, lastExpiry))
elseif own > 0 then
	redis.call('HDEL', key, holder)
end
redis.call('HSET', key, 'level', level, 'at', now, 'taken', taken, 'stocks', stocks, 'lastExpiry', lastExpiry, 'swept', swept)
redis.call('PEXPIRE', key, string.format('%.0f', math.min((burst - level) / rate, century) / 1000 + keepFull))

reply[1], reply[2], reply[3] = new, string.format('%.17g', level), string.format('%.17g', taken)
return reply
