-- A doubly linked list. A member is a table, which can be in one line at a time.
local Line = {}
Line.__index = Line

function Line.new()
    return setmetatable({ length = 0, first = nil, last = nil }, Line)
end

--- With `previous` nil, the member goes first.
function Line:insert_after(previous, member)
    local following = self.first
    if previous then following = previous.following end
    member.previous = previous
    member.following = following
    if previous then previous.following = member else self.first = member end
    if following then following.previous = member else self.last = member end
    self.length = self.length + 1
end

function Line:append(member)
    self:insert_after(self.last, member)
end

function Line:remove(member)
    local previous = member.previous
    local following = member.following
    if previous then previous.following = following else self.first = following end
    if following then following.previous = previous else self.last = previous end
    member.previous = nil
    member.following = nil
    self.length = self.length - 1
end

return Line
