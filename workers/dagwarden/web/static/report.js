// The copy buttons of the report's file.
"use strict";

for (const button of document.querySelectorAll("button")) {
  const ticket = document.getElementById(button.value);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(ticket.textContent);
      button.previousElementSibling.value = "Copied";
    } catch {
      getSelection().selectAllChildren(ticket);
      button.previousElementSibling.value = "Selected: press Ctrl+C";
    }
  });
}
