-- The README is the front page, one folder up: its links to notebooks start with nbs/.
function Link(link)
  if FORMAT ~= "html" and link.target:find("%.ipynb$") then
    link.target = "nbs/" .. link.target
    return link
  end
end
