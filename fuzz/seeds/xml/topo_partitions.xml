<!-- NCCL_CROSS_NIC=0 NCCL_P2P_DISABLE=1 -->
<system version="1"><cpu numaid="0" arch="x86_64" vendor="CentaurHauls" familyid="7" modelid="91">
<pci busid="0:1:0.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0100">
<pci busid="0:2:0.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003">
<pci busid="0:3:0.0" class="0x03"><gpu dev="0" sm="86" rank="0" mlopart="0"/><gpu dev="1" sm="86" rank="1" mlopart="1"/></pci>
<pci busid="0:4:0.0" class="0x02"><nic><net dev="0" rail="0"/></nic></pci>
<pci busid="0:4:0.1" class="0x02"><nic><net dev="1" rail="1"/></nic></pci>
</pci></pci></cpu></system>
