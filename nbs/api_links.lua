-- Links public names in running text to the API page. A bare lower-case word, such as `distill`, may be a command instead.
local anchors = {}
local page = io.open(quarto.project.directory .. "/reference/api.ipynb"):read("a")
for name in page:gmatch("{#api%-([%w_.]+)}") do
  anchors[name] = "/reference/api.html#api-" .. name
end

local function link(code)
  local written = code.text:gsub("%(.*", "")
  local name = written:gsub("^uqlit%.", ""):gsub("^baselines%.", "")
  if anchors[name] and written:find("[%u_.]") then
    return pandoc.Link(code, anchors[name]), false
  end
end

local function skip(element)
  return element, false
end

return { { traverse = "topdown", Header = skip, Link = skip, Code = link } }
