J
kJYIœHN‰‰