-- For wrk: posts the same body each time, which lets it prepare the request once.
-- Usage: wrk --script bench/post.lua URL -- BODY

function init(args)
  wrk.method, wrk.body = "POST", args[1]
end

-- How many were answered, and how many in a second.
function done(summary)
  print(("%d %.0f"):format(summary.requests, summary.requests / summary.duration * 1e6))
end
