-- For wrk: each request puts a random number below COUNT in place of the %d in PATH or BODY.
-- Usage: wrk --script bench/random.lua URL -- COUNT PATH [BODY]

local count, path, body

function init(args)
  count, path, body = tonumber(args[1]), args[2], args[3]
end

function request()
  local number = math.random(count) - 1
  return wrk.format(body and "POST" or "GET", path:format(number), nil, body and body:format(number))
end

-- How many were answered, and how many in a second.
function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  if failed > 0 then
    io.stderr:write(failed .. " requests failed\n")
    os.exit(1)
  end
  print(("%d %.0f"):format(summary.requests, summary.requests / summary.duration * 1e6))
end
